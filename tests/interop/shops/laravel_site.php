<?php
// A small shop on Laravel's own sessions, CSRF protection, validation and redirects.
require '/usr/share/php/Illuminate/autoload.php';

use Illuminate\Http\Request;

$app = new Illuminate\Foundation\Application(getcwd());
$app->instance('config', new Illuminate\Config\Repository([
    'app' => ['url' => 'http://127.0.0.1', 'key' => str_repeat('k', 32), 'cipher' => 'AES-256-CBC'],
    'session' => [
        'driver' => 'file', 'files' => getcwd() . '/sessions', 'cookie' => 'laravel_session', 'lifetime' => 60,
        'expire_on_close' => false, 'lottery' => [0, 1], 'path' => '/', 'domain' => null, 'secure' => false,
    ],
    'view' => ['paths' => [], 'compiled' => getcwd()],
    'logging' => ['default' => 'log', 'channels' => ['log' => ['driver' => 'errorlog']]],
]));
$app['env'] = 'production';
$app->singleton(Illuminate\Contracts\Debug\ExceptionHandler::class, Illuminate\Foundation\Exceptions\Handler::class);
Illuminate\Support\Facades\Facade::setFacadeApplication($app);
$app->instance('request', $request = Request::capture());
foreach (['Cookie', 'Encryption', 'Filesystem', 'Session', 'Translation', 'View'] as $part) {
    $app->register("Illuminate\\$part\\{$part}ServiceProvider");
}
$app->boot();

function orders(?array $changed = null): array
{
    if ($changed !== null) {
        file_put_contents('orders.json', json_encode($changed));
    }
    return is_file('orders.json') ? json_decode(file_get_contents('orders.json'), true) : [];
}

function form(string $fields): string
{
    return '<form method="post">' . csrf_field() . $fields . '<button id="send">Send</button></form>';
}

$router = $app['router'];
$router->get('/control/{verb}', function (string $verb) {
    foreach ($verb === 'end-staff-sessions' ? glob('sessions/*') : [] as $file) {
        str_contains(file_get_contents($file), 'staff') && unlink($file);
    }
    return response()->json((object) array_map(fn ($order) => $order['status'], orders()));
});
$router->middleware([
    Illuminate\Cookie\Middleware\EncryptCookies::class,
    Illuminate\Session\Middleware\StartSession::class,
    Illuminate\Foundation\Http\Middleware\VerifyCsrfToken::class,
])->group(function ($router) {
    $router->get('/', fn () => 'Hello, ' . session('name', 'stranger'));
    $router->get('/checkout', fn () => session('error') . form('<input name="name" id="name">'));
    $router->post('/checkout', function (Request $request) {
        if (!$request->filled('name')) {
            return back()->with('error', 'Your name is missing.');
        }
        $no = 1001 + count(orders());
        orders(orders() + [$no => ['status' => 'Pending', 'reference' => $request->header('X-Reference')]]);
        session(['name' => $request->input('name')]);
        session()->regenerate(true);
        usleep(1500000);
        return redirect('/thanks')->with('no', $no);
    });
    $router->get('/thanks', fn () => 'Thank you for order ' . session('no'));
    $router->get('/login', fn () => form('<input name="password">'));
    $router->post('/login', function (Request $request) {
        if ($request->input('password') !== 's{t}aff') {
            return redirect('/login');
        }
        session()->regenerate(true);
        session(['staff' => true]);
        return redirect('/admin');
    });
    $router->get('/admin', function (Request $request) {
        $found = array_filter(orders(), fn ($order) => $order['reference'] === $request->query('reference'));
        $rows = $found ? '<table><tr><td class="number">' . key($found) . '</table>' : 'No orders';
        return session('staff') ? $rows . form('') : redirect('/login');
    });
    $router->post('/admin/orders/{no}/cancel', function (int $no) {
        if (!session('staff')) {
            return redirect('/login');
        }
        orders(array_replace_recursive(orders(), [$no => ['status' => 'Cancelled']]));
        return redirect('/admin');
    });
});
$router->dispatch($request)->send();
