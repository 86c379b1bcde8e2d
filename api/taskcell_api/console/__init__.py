"""The web console: pages made on the server, from the same views as a bundle's `summary.html`.

A page only reads, through the API's own backing and scopes. Whatever changes something is a call from the
browser to the API, so the console adds no rule of its own. Foreign text is made safe in one place, the
templates' environment, and the scripts put nothing on a page but text and fragments that came from there.
"""
