from torch_matrix.cli.main import main

main()
