"""The schema of each model's saved state, and the conversion between the two.

A state is saved as a pydantic record, which becomes the file's JSON fields, and as named arrays.
Each record has `of`, which builds it from the state, and `restore`, which gives the state back and
raises InputError if its parts disagree. `kinds` finds the record for a kind of model.

Only `Model.save` and `load` import these modules, so fitting never pays for pydantic. Readers see
the current format alone: `evenrank.storage.migrations` has converted any older one.
"""
