"""A shell in the guest, in a browser.

    guest's bytes -> `sequences` -> `screen` -> `picture` -> browser
    guest <---------------------- keys, sizes <------------- browser

The terminal is emulated here, so the browser gets rows of text and never an escape sequence. Nothing leads
from the upper line to the lower: no query is answered, so all input is the person's own. `viewer` joins the
two lines to an ordinary visit, and bounds the time that they take from the server.
"""
