"""Unity ML-Agents builds: the Udacity ones (protocol API-4) and those of Release 1 onward."""
