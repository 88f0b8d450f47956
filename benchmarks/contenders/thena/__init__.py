"""The smallest site that runs the workload on thena-django."""
