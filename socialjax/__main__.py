from socialjax.cli.main import main

main()
