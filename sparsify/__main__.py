from sparsify.cli.main import main

raise SystemExit(main())
