from crossband.cli import main

raise SystemExit(main())
