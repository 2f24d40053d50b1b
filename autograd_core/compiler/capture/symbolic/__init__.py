"""What stands in for the function's state where a recording cannot know it.

    control, looping -> merging -> lists -> forms -> heap -> numbers        tables -> control

Choices and loops run tentatively, and their states are joined into one. Wherever that would not
be sound, an `Escape` gives the construct up before it has had any effect.
"""
