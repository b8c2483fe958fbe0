"""From a user's table or request to the lists that the kernel answers.

`stream` takes any table, through `reader`. `one_list` is the quick way for a single plain list, and
`frame_plan` takes such a list from a frame. Both look attributes up in `side_tables`.
"""
