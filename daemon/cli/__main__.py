from offbeat.daemon.cli import main

main()
