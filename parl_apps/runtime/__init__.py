"""Loading PARL and Paddle, devices, threads and xparl. Every adaptation of PARL lives here."""
