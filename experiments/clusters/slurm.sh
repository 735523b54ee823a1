#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=8 --gpus-per-node=8 --requeue --signal=TERM@300
# It has not been tried. JAX gives each task one GPU. The signal leaves five minutes for a checkpoint before the time
# limit, and submitting the script again resumes the run. The workdir must be on a shared disk or in a bucket.
srun socialjax train --config=social_r1:qwen3-4b --workdir=runs/r1 --distributed
