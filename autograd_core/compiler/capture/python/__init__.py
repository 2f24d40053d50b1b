"""Run the user's Python from its syntax tree, so that its loops and tests reach the recording.

    source -> interpreter -> calls, objects -> folds -> iteration -> indexing
                                            -> natives

Every load, store and call passes through here. That is what lets capture give up on a construct
before an effect that could not be undone; the construct then runs as Python has it.
"""
