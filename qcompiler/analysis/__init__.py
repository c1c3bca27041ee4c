"""Private: observing a graph on samples: ranges, histograms, sensitivities and covariances."""
