"""The pages that people sign off: one for joining the federation, and one for each study."""

from kinscore_site.review.joining import joining_page
from kinscore_site.review.printing import to_html
from kinscore_site.review.study import study_page
from kinscore_site.review.wording import Page, budget, describe

__all__ = ["Page", "budget", "describe", "joining_page", "study_page", "to_html"]
