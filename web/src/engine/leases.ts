// A memory never shrinks, and goes back to the system only whole. So a large model has an instance to itself.
// Small ones, of which a page may have hundreds, share one, which ends with the last of them.

import { Instance } from "./instance.ts";

const LARGEST_SHARING_MODEL = 4 << 20;

export interface Lease {
  readonly instance: Instance;
  end(): void;
}

interface Tenancy {
  readonly module: Promise<WebAssembly.Module>;
  readonly threads: number;
  readonly starting: Promise<Instance>;
  instance?: Instance;
  leases: number;
}

const shared = new Set<Tenancy>();

/** `modelBytes` is infinite where it is not known. */
export async function leaseInstance(
  module: Promise<WebAssembly.Module>,
  threads: number,
  workerScripts: readonly string[],
  modelBytes: number,
): Promise<Lease> {
  const shares = modelBytes <= LARGEST_SHARING_MODEL;
  const fits = (other: Tenancy): boolean =>
    shares && other.module === module && other.threads === threads && other.instance?.isSound !== false;
  const tenancy = [...shared].find(fits) ?? {
    module,
    threads,
    starting: Instance.start(module, threads, workerScripts),
    leases: 0,
  };
  if (shares) shared.add(tenancy);
  tenancy.leases += 1;

  const end = (): void => {
    if (--tenancy.leases > 0) return;
    shared.delete(tenancy);
    tenancy.instance?.stop();
  };
  try {
    tenancy.instance = await tenancy.starting;
    return { instance: tenancy.instance, end };
  } catch (error) {
    end();
    throw error;
  }
}
