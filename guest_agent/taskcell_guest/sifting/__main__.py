import json
import sys

from taskcell_guest.roots import SCRATCH
from taskcell_guest.sifting import sift

print(*sift(SCRATCH, **json.load(sys.stdin)))
