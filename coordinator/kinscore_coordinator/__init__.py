"""The coordinator, and the `Client` with which an operator talks to it."""

from kinscore_coordinator.client import Carried, Client, MemberStatus, SiteStatus, StudyStatus

__all__ = ["Carried", "Client", "MemberStatus", "SiteStatus", "StudyStatus"]
