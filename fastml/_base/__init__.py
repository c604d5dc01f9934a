"""What every estimator shares: its base class, parameter rules, the input layer and the iteration driver."""
