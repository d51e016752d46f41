-- A long message is handed over in parts. This is how many bytes of its body the recipient has been given so far.
ALTER TABLE deliveries ADD COLUMN given_bytes INTEGER NOT NULL DEFAULT 0;
