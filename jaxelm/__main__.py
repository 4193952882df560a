"""`python -m jaxelm`."""

from jaxelm.cli import main

main()
