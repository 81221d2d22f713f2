// The one script of every worker, whether it is to be a thread or a proxy.

import { serve } from "./channel.ts";
import { ThreadService } from "./engine/threads.ts";
import { ProxyService } from "./proxy.ts";

serve([new ThreadService(), new ProxyService()]);
