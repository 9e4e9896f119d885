from dagster_redoline.cli import main

main()
