from cuzk_tui.main import main

main()
