"""Workers that are the tasks of an array job on SLURM, submitted through submitit."""
