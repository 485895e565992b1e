from vkcompile.cli import main

raise SystemExit(main())
