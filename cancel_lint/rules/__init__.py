"""The rules, one to a module. Only `catalog` and `checker` can be imported without libcst."""
