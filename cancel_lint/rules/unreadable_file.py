"""The file could not be checked, so nothing is known about it.

The message gives the cause: the file cannot be opened, is not valid in its encoding, is not valid
Python, is a notebook, is past the limit on size or nesting, or made the checker fail. Where libcst
rejects valid code, only the function that holds it goes unchecked. All other files are still checked.

Mend the file, or list it under `exclude` if it is not meant to be Python. This rule stays on whatever
`select` says and never enters a baseline, because a file that was not read has passed no rule. To turn
it off, name it in `ignore` or `per-file-ignores`.

## Bad

```python
async def close(connection)
    await connection.close()
```

## Good

```python
async def close(connection):
    await connection.close()
```
"""
