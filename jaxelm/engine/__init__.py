"""Makes maps. Other packages use these names, and `engine.session`."""

from jaxelm.engine.run.entry import explore, observe
from jaxelm.engine.run.exact import exact
from jaxelm.engine.run.progress import progress_bar
from jaxelm.engine.run.status import Status, Stop
from jaxelm.engine.runtime.limits import use_all_cores

__all__ = ["Status", "Stop", "exact", "explore", "observe", "progress_bar", "use_all_cores"]
