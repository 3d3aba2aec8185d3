from ennui.cli import main

main()
