"""From a report to a comment, a check run or a page."""
