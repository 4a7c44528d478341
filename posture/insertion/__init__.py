"""The parts of an insertion: footage, placement, methods, drawing, labels and batches."""
