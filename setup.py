from setuptools import find_packages, setup

PEERS = ["torch==2.13.0", "trl>=1.20"]

setup(
    name="socialjax",
    version="0.1.0",
    description="Training language models for social intelligence in JAX",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[*find_packages(include=["socialjax", "socialjax.*"]), "socialjax.configs"],
    package_dir={"socialjax.configs": "configs"},
    package_data={"socialjax": ["py.typed"], "socialjax.data.benchmarks": ["*.tsv"]},
    install_requires=[
        "datasets>=4.0",
        "etils[epath]>=1.12",
        "flax>=0.12",
        "grain>=0.2.12",
        "huggingface-hub>=1.0",
        "jax>=0.10",
        "jaxtyping>=0.3",
        "jinja2>=3.1",
        "ml-collections>=1.1",
        "numpy>=2.0",
        "openai>=2.0",
        "openpyxl>=3.1",
        "optax>=0.2.6",
        "orbax-checkpoint>=0.12",
        "pyarrow>=17",
        "rich>=13",
        "safetensors>=0.6",
        "scipy>=1.13",
        "tensorboardX>=2.6",
        "tokenizers>=0.22",
        "transformers>=5.0",
    ],
    extras_require={
        "tpu": ["jax[tpu]"],
        "cuda": ["jax[cuda12]"],
        "bench": PEERS,
        "dev": [*PEERS, "build", "hypothesis", "import-linter", "mypy", "pytest", "ruff", "scikit-learn"],
    },
    entry_points={"console_scripts": ["socialjax = socialjax.cli.main:main"]},
)
