"""Every sentence, table and figure that is made for people.

The folders go by subject: a `log`, a causal `model`, and the `paper`. The modules beside them are
shared: numbers as `text`, a `table`, the figures' `style`, a graph (`dag`), and the HTML `page`.
"""
