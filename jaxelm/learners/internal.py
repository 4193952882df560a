"""What the plots may know of the learners beyond their public face."""

from jaxelm.learners._curriculum import Training

__all__ = ["Training"]
