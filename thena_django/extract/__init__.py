"""Takes the headings, text and tables out of PDF, Word, Excel and HTML files.

It runs in a process of its own, under a cap on memory, and so imports nothing of Django's.
"""
