"""Loading PARL and Paddle, devices, compiling and xparl. Every adaptation of PARL lives here."""
