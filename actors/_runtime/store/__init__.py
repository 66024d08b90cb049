"""Reading and changing logs: cached folds, transactions and the writer. It may import the core and `_define`."""
