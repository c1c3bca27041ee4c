"""Private: what the quantizing passes share: precisions, scales, costs and mixed-precision plans."""
