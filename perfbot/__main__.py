from perfbot.cli import main

main()
