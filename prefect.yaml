# The pipeline on a team's own work pool. From the project's root, on the machine that will do the work:
#   prefect work-pool create srcg --type process
#   prefect deploy --all
#   prefect worker start --pool srcg --limit 1
name: srcg

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $PWD }}"

# Each host and project directory gets its own deployment, so projects can share a server.
build:
  - prefect.deployments.steps.run_shell_script:
      id: project
      script: sh -c '{ hostname; pwd -P; } | cksum | cut -d " " -f 1'
      stream_output: false

deployments:
  - name: "nightly-{{ project.stdout }}"
    entrypoint: srcg.flows.pipeline.pipeline
    work_pool:
      name: srcg
    schedules:
      - cron: "0 2 * * *"
