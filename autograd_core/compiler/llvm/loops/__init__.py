"""Write loops: trip by trip, in phases over blocks of trips, or shared among threads."""
