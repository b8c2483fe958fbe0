"""Why a check has no value, cannot pass or fails: a code with values, and the words for each code.

Code that finds a problem builds a `Reason` with a constant or function of this package. Code that
has to tell problems apart compares reasons or their codes, and never their words.

Each module declares the reasons of one topic, and `reason.py` says how.
"""

from evenrank.reasons.certificates import *
from evenrank.reasons.clicks import *
from evenrank.reasons.general import *
from evenrank.reasons.groups import *
from evenrank.reasons.live import *
from evenrank.reasons.pool import *
from evenrank.reasons.rankers import *
from evenrank.reasons.readings import *
from evenrank.reasons.reason import Group, Reason, Value, group_name, within
from evenrank.reasons.training import *
