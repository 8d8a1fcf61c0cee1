"""The model classifier: Claude decides which commands to replay, and which part of each."""
