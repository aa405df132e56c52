"""A search as a chain of Slurm jobs, each with a Ray of its own.

client.py    submits the first job, and follows the chain through its log
batch.py     leads one job: starts the nodes and the launch, and submits the next job
node.py      runs Ray on one node
"""
