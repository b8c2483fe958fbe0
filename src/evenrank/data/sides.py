from evenrank.data.entities import side_key as side_key
from evenrank.data.entity_reader import read_side as read_side
