"""Stage 4: give native code its memory and threads, and take each row to the code that fits it."""
