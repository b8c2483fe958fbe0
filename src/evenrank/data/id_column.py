from evenrank.data.entity_reader import column_names


class IdColumn:
    column_names = staticmethod(column_names)
