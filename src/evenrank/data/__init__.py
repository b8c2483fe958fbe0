"""Tables, ids, groups, splits and data sets. Outside ids stop here."""
