"""The `dstm` command."""
