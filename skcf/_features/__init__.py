"""What is known about users and items besides their ratings: table → columns → numbers."""
