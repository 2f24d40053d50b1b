"""Write loops: trip by trip, in phases over blocks of trips, in slots, or shared among threads."""
