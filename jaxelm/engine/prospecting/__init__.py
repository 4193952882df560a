"""For landscapes with far more minima than chains can meet, such as a large cluster's.

Verifying a minimum or a saddle costs several times what finding it does, and most finds do not
matter to the map. So they go into a draft, and only those that matter are verified.
"""

from jaxelm.engine.prospecting.prospector import Prospector, ProspectorState

__all__ = ["Prospector", "ProspectorState"]
